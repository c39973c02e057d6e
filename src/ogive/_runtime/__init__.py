"""Private: processes, threads, compilation and caches. Nothing here knows about models."""
