"""Formats that we know by sight and do not read, each with the way out."""

from recaffe.data.sources.export import Files, head_of
from recaffe.errors import DataError

_AS_PNG = "Export a PNG mask for each image"
_SLICES = "recaffe works on images of two dimensions. Save the slices as the pages of a TIFF"

_FORMATS = [  # Extensions, a text near the file's start, the format, and the way out.
    ((".nii", ".nii.gz", ".nrrd", ".mha", ".mhd"), "", "a medical volume", _SLICES),
    ((".dcm",), "", "DICOM", "Save the images and masks as 16-bit PNG or TIFF"),
    ((".czi", ".nd2", ".lif"), "", "a microscope's own format", "Save it as OME-TIFF, as Fiji can"),
    ((".roi", "roiset.zip"), "", "ImageJ's outlines", "Fill them into a mask in ImageJ, and save that as TIFF"),
    (
        (".shp", ".gpkg", ".geojson"),
        "",
        "a vector layer",
        "Burn it into a mask of the image's size with gdal_rasterize",
    ),
    ((".xml",), "<ASAP_Annotations", "ASAP's XML", _AS_PNG),
    ((".xml",), "<Annotations", "Aperio's XML", _AS_PNG),
    ((".xml",), "<annotation", "PASCAL VOC's XML of boxes", f"{_AS_PNG}, or polygons as COCO"),
    ((".json",), '"FeatureCollection"', "GeoJSON", "Burn it into a mask of the image's size with gdal_rasterize"),
    ((".json",), "darwin-json", "V7's Darwin JSON", f"{_AS_PNG}, or COCO"),
    ((".json",), '"instances"', "SuperAnnotate's JSON", f"{_AS_PNG}, or COCO"),
    ((".json",), '"vid_list"', "a project of VIA 3", "Export it as COCO"),
    ((".json",), '"dm_format_version"', "Datumaro's own format", "Export it as COCO or CVAT"),
    ((".json", ".ndjson"), '"data_row"', "Labelbox's export", "Convert it to COCO with Labelbox's SDK"),
    ((".tfrecord", ".parquet", ".h5", ".hdf5", ".npz"), "", "a container", "Save each image and mask as PNG or TIFF"),
    ((".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar"), "", "an archive", "Unpack it first"),
]


def refuse_known(files: Files) -> None:
    for suffixes, text, title, way_out in _FORMATS:
        for path in files.labels(*suffixes):
            if not text or text in head_of(path):
                raise DataError(f"{path} is {title}, which recaffe does not read. {way_out}.")
