"""A head start for a new run: a saved policy (`start_from=`), or logged steps (`data=`)."""
