"""What item response and stable opinions need beyond a fit: tables, pooling and plots."""
