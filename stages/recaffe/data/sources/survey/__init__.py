"""Looks at a user's images and masks once, and writes what it finds as an explicit config. All guessing is here."""

from recaffe.data.sources.survey.arrangement import Choices
from recaffe.data.sources.survey.findings import Survey, survey

__all__ = ["Choices", "Survey", "survey"]
