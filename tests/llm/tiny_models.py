"""Random models of one layer, with SmolLM2's tokenizer and perhaps another chat template."""

import transformers

SIZES = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
}


def tiny(smol, folder, kind, template=None, **more):
    tokenizer = transformers.AutoTokenizer.from_pretrained(smol)
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), initializer_range=0.3, **SIZES, **more)
    tokenizer.chat_template = template or tokenizer.chat_template
    return _saved(transformers.AutoModelForCausalLM, config, tokenizer, folder / kind)


def with_vision(smol, folder, kind, **text):
    tokenizer = transformers.AutoTokenizer.from_pretrained(smol)
    sizes = SIZES | {"head_dim": 8}
    parts = {"text_config": sizes | {"vocab_size": len(tokenizer)} | text, "vision_config": dict(sizes)}
    config = transformers.AutoConfig.for_model(kind, **parts)
    return _saved(transformers.AutoModelForImageTextToText, config, tokenizer, folder / kind)


def _saved(auto_class, config, tokenizer, folder):
    transformers.set_seed(0)
    auto_class.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
