"""The static site. It makes no outside request, and loads its data as scripts so that it opens from a file."""
