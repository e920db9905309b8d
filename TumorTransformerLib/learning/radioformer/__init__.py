"""How RadioFormer is fed, scored and explained."""
