"""Limits on input, set above real use so that a mistake is refused and not attempted."""

CATEGORIES = 10_000
LISTED_CATEGORIES = 256  # With more, a scale counts as continuous, and only plain models fit it.
SPECIFIC_CATEGORIES = 32  # With cs().
CORRELATED_EFFECTS = 20
SPLINE_SIZE = 50
FORMULA_CHARACTERS = 50_000
FORMULA_DEPTH = 20
TERMS = 1_000
COUNT = 10**12
FILE_BYTES = 2 * 10**9
WORKBOOK_BYTES = 200 * 10**6
DRAW_BYTES = 16 * 10**9
ARVIZ_BYTES = 4 * 10**9
CHAINS = 1_000
SILENT_SECONDS = 7_200  # With no fit of many finishing, after which they count as hung.
