# Residual convolutions
name: resnet
width: 32
blocks: 3
