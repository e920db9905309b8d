"""BI-RADS-US: from a whole ultrasound image to the nodule's box and its category."""
