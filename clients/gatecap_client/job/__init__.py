"""The folder job: find photos, caption them, and write the results so that none is lost."""
