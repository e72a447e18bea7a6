"""The schema under the names that protoc gives it."""

from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from recaffe.formats import schema

DESCRIPTOR = schema.DESCRIPTOR
Phase = EnumTypeWrapper(DESCRIPTOR.enum_types_by_name["Phase"])
TRAIN, TEST = schema.TRAIN, schema.TEST

globals().update({name: getattr(schema, name) for name in DESCRIPTOR.message_types_by_name})
