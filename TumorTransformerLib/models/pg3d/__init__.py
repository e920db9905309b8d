"""PG3D-ViT: a pretrained encoder, prompts from the differences between classes, and cross-attention."""
