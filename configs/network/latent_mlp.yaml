# A learned model whose state is a vector, with convolutions for images
name: latent_mlp
width: 128
blocks: 1
