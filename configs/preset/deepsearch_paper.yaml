# @package _global_
# DeepSearch's published settings, for a GPU; not reproduced
algo: deepsearch
model: nvidia/Nemotron-Research-Reasoning-Qwen-1.5B
task: zwhe99/DeepMath-103K
columns: {question: question, answer: final_answer}
skip_bad_rows: true
prompt_template: "{question}\nPlease reason step by step, and put your final answer within \\boxed{}."
max_tokens: 16384
budget: {minutes: 1440}
held_out: {temperature: 0.6, every: 5}
learner:
  problems: 256
  updates: 8
  learning_rate: 1e-6
  warm_up_updates: 10
  weight_decay: 0.1
  pack_tokens: 32768
  checkpointing: true
checkpoint_seconds: 1800
