"""The ways in which downloads name their files, with a module for each LMS."""
