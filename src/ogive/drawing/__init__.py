"""The look and the layout of figures. Nothing here knows what a fit is."""
