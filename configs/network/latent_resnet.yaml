# A learned model whose state is a stack of planes, as published for EfficientZero
name: latent_resnet
channels: 64
blocks: 1
