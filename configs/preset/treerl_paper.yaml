# @package _global_
# TreeRL's published settings, for large GPUs and a task= of your own; not reproduced
algo: treerl
model: deepseek-ai/DeepSeek-R1-Distill-Qwen-7B
prompt_template: "{question}\nPlease reason step by step, and put your final answer within \\boxed{}."
max_tokens: 8192
temperature: 1.2
top_p: 0.95
budget: {minutes: 1440}
learner:
  problems: 16
  learning_rate: 1.5e-6
  weight_decay: 0.1
  beta1: 0.9
  beta2: 0.95
  pack_tokens: 16384
  checkpointing: true
cache_megabytes: 16384
checkpoint_seconds: 1800
