"""Files in and out: tables, saved fits, exported programs and folders of results."""
