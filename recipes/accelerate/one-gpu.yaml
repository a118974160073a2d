# accelerate launch --config_file recipes/accelerate/one-gpu.yaml -m hf_bert_repro pretrain CORPUS --output DIR
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
num_processes: 1
gpu_ids: all  # the first that CUDA_VISIBLE_DEVICES shows; a number here would replace that variable
mixed_precision: "no"  # leaves the choice to the recipe's training.precision
use_cpu: false
