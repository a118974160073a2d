# accelerate launch --config_file recipes/accelerate/fsdp.yaml --num_processes 4 \
#     -m hf_bert_repro pretrain CORPUS --output DIR
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
num_processes: 2  # one for each GPU
mixed_precision: "no"  # leaves the choice to the recipe's training.precision
use_cpu: false
fsdp_config:
  fsdp_version: 2
  fsdp_reshard_after_forward: true  # false keeps a layer's weights until its backward pass: more memory, less traffic
  fsdp_cpu_ram_efficient_loading: false
