"""Writing a workspace, and bringing one that an earlier recaffe wrote up to date."""
