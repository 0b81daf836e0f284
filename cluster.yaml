# A cluster of your own hosts. Fill in the addresses, the user and the key, then run `ray up cluster.yaml`
# in this folder. Each host needs ssh, rsync and any python3: it gets the one in .python-version.
# See docs/cluster.md.
cluster_name: histotune

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: YOUR_USER
  # Ray copies this key to the head and leaves it there, so make one for this cluster alone.
  ssh_private_key: ~/.ssh/histotune

auth_mode: token

# Named one by one: Ray reads all that lies in a mounted folder, and your data may lie in this one.
file_mounts:
  ~/histotune/source/cli: cli
  ~/histotune/source/data_io: data_io
  ~/histotune/source/models: models
  ~/histotune/source/search: search
  ~/histotune/source/spaces: spaces
  ~/histotune/source/pyproject.toml: pyproject.toml
  ~/histotune/source/README.md: README.md
  ~/histotune/source/requirements.lock: requirements.lock
  ~/histotune/source/.python-version: .python-version
  ~/histotune/source/make-venv.sh: make-venv.sh
  ~/histotune/cluster-node.sh: cluster-node.sh
rsync_exclude: [__pycache__]

setup_commands:
  - bash ~/histotune/cluster-node.sh install
head_start_ray_commands:
  - bash ~/histotune/cluster-node.sh head
worker_start_ray_commands:
  - bash ~/histotune/cluster-node.sh worker $RAY_HEAD_IP
