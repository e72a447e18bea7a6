"""Looks at a user's images and masks once, and writes what it finds as an explicit config. All guessing is here."""

from recaffe.data.survey.choices import Choices
from recaffe.data.survey.findings import Survey, survey

__all__ = ["Choices", "Survey", "survey"]
