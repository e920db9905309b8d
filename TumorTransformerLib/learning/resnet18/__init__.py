"""The baseline that referees ask for: a plain ImageNet ResNet-18, trained end to end."""
