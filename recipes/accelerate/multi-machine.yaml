# On each machine, with its own RANK from 0, the address of machine 0, and DIR on a file system that they share:
# accelerate launch --config_file recipes/accelerate/multi-machine.yaml --machine_rank RANK --main_process_ip ADDRESS \
#     -m hf_bert_repro pretrain CORPUS --output DIR
# If a machine's name resolves to loopback, set GLOO_SOCKET_IFNAME to the network interface that joins the machines.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 16  # one for each GPU, over all machines
main_process_port: 29500
rdzv_backend: static
same_network: true
gpu_ids: all
mixed_precision: "no"  # leaves the choice to the recipe's training.precision
use_cpu: false
