# With the real rules, mlp for flat observations and resnet for boards; in a learned model, latent_mlp
name: auto
