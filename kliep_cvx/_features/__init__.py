"""Step 2, features: coded rows become points, as plain columns or on a learned axis."""
