def fused(trunk, images):
    return trunk
