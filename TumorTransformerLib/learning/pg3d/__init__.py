"""How PG3D-ViT is pretrained, prompted, trained and explained."""
