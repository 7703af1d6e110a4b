# A residual MLP
name: mlp
width: 256
blocks: 2
