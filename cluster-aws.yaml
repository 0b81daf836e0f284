# GPU nodes on AWS that come and go with the work. Replace each YOUR_ value, then run `ray up cluster-aws.yaml`
# in this folder. Validated against Ray's schema, and never run on AWS. See docs/cluster.md.
cluster_name: histotune-aws
max_workers: 4
idle_timeout_minutes: 5

provider:
  type: aws
  region: YOUR_REGION
  # A stopped node would keep its disk, with your data on it.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

auth_mode: token

head_node_type: head
available_node_types:
  # The head has a GPU too: it tells a search what kind of node to ask for.
  head:
    resources: {}
    max_workers: 0
    node_config:
      <<: &node
        InstanceType: g5.2xlarge
        # An image with NVIDIA's driver and any python3. Nodes get the one in .python-version.
        ImageId: YOUR_IMAGE
        SubnetIds: [YOUR_SUBNET]
        # Allow ssh from your own address, and everything from the group itself. Ray's own group opens ssh to all.
        SecurityGroupIds: [YOUR_SECURITY_GROUP]
        MetadataOptions: {HttpTokens: required, HttpPutResponseHopLimit: 1}
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 300, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
      # A role that may describe, run, tag and terminate instances. Ray's own has all of EC2 and S3.
      IamInstanceProfile: {Name: YOUR_HEAD_PROFILE}
  worker:
    resources: {}
    min_workers: 0
    max_workers: 4
    node_config:
      <<: *node
      InstanceMarketOptions: {MarketType: spot}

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

setup_commands: []
head_setup_commands:
  - bash ~/histotune/cluster-node.sh install boto3
worker_setup_commands:
  - bash ~/histotune/cluster-node.sh install
head_start_ray_commands:
  - bash ~/histotune/cluster-node.sh head
worker_start_ray_commands:
  - bash ~/histotune/cluster-node.sh worker $RAY_HEAD_IP
