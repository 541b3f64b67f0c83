"""What the readers and writers of files share: paths and URLs, unpacking, outputs, and the report of problems."""
