"""Files (`ingest`) and feeds (`polling`) fill the `archive`, from which a `Dataset` is made."""
