"""The dashboard and the REST API: parsing and showing, over `operations`."""
