"""How the BI-RADS model is trained, asked and explained."""
