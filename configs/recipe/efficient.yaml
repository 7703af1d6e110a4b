# @package _global_
# EfficientZero's additions to MuZero
model: {consistency: 2, value_prefix: true, off_policy_steps: 30000, augmentation: true}
