_base_ = ["mmgdv::baselines/lskf_like_s.py#model,note", "_base_/recipe.py"]
