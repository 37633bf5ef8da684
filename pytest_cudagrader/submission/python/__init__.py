"""The Python front end. It reaches each GPU library through a `LibraryAdapter`."""
