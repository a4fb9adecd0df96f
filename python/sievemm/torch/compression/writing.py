"""Lets a language model write the text that it is calibrated on."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ...errors import InputError
from .stage import Stage, setting, tensors_of

LENGTH = 512
_MAX_ROWS = 1024
_MIN_CACHE_BYTES = 2e9
_OPENINGS = 4  # one window in so many starts as the model's documents or chats do
_RENAMED_SHARE = 1 / 40  # of the places in a window, whose tokens are replaced wherever they occur
_TRIAL_ROWS, _TRIAL_LENGTH = 4, 32


def writes_text(model: Any) -> bool:
    """Whether it is a causal language model of transformers."""
    generates = hasattr(model, "can_generate") and model.can_generate()
    return generates and model.main_input_name == "input_ids" and not getattr(model.config, "is_encoder_decoder", False)


def window_length(model: Any) -> int:
    limit = getattr(model.config.get_text_config(), "max_position_embeddings", None) or LENGTH
    return min(LENGTH, limit) if limit > 1 else LENGTH


def require_writer(model: nn.Module) -> None:
    if not writes_text(model):
        raise InputError(
            f"A {type(model).__name__} can't write its own calibration, as a causal language model does. Give batches "
            "of its input as `calibration`, or a text with --text."
        )


def write(stage: Stage, count: int, advance: Callable[[float], None]) -> Tensor:
    """[count, length], less the windows that got stuck in a loop. `advance` gets shares of the work.

    Most windows start at a random token, so that they differ.
    """
    require_writer(stage.model)
    model: Any = stage.model
    config, length = model.config.get_text_config(), window_length(model)
    stated: list[Any] = [getattr(one, "eos_token_id", None) for one in (config, model.generation_config)]
    vocabulary = _vocabulary(model)
    ends = sorted(
        {end for one in stated for end in (one if isinstance(one, list) else [one]) if end in range(vocabulary)}
    )
    start = start if (start := getattr(config, "bos_token_id", None)) in range(vocabulary) else None
    prompts = torch.randint(vocabulary, (count, 1), device="cpu").to(stage.device)
    is_opening = torch.zeros(count, dtype=torch.bool, device=stage.device)
    with stage.whole():
        if start is not None and _needs_start(model, torch.full_like(prompts[:1], start), ends, length):
            prompts = torch.cat([torch.full_like(prompts, start), prompts], 1)
        elif start is not None:
            is_opening[_OPENINGS - 1 :: _OPENINGS] = True
            prompts[is_opening] = start
        turns = math.ceil(count / rows_at_once(stage))

        def tick() -> None:
            stage.trim()  # the cache grows with each token, and fits none of the pieces that it leaves behind
            advance(1 / turns / (length - prompts.shape[1]))

        parts = zip(prompts.tensor_split(turns), is_opening.tensor_split(turns), strict=True)
        text = torch.cat([_continued(model, rows, length, ends, may_end, tick).cpu() for rows, may_end in parts])
    variety = text.sort().values.diff().count_nonzero(1)
    return text[2 * variety >= variety.median()]


def varied(model: nn.Module, windows: Sequence[Tensor]) -> list[Tensor]:
    """In every second window, a few tokens go by other names.

    A model writes only what it expects. It must also keep its knack of picking up a text's own terms and habits.
    """
    chance = torch.Generator().manual_seed(torch.initial_seed())
    results = [window.clone() for window in windows]
    for ids in (window[0, 1:] for window in results[1::2]):
        places = torch.randint(len(ids), (int(len(ids) * _RENAMED_SHARE),), generator=chance, device="cpu")
        for token in ids[places].tolist():
            ids[ids == token] = torch.randint(_vocabulary(model), (), generator=chance, device="cpu")
    return results


def _vocabulary(model: Any) -> int:
    return int(min(model.config.get_text_config().vocab_size, model.get_input_embeddings().weight.shape[0]))


def rows_at_once(stage: Stage) -> int:
    """As many as the cache of keys and values has room for beside the model, twice over while it grows."""
    model: Any = stage.model
    config, length = model.config.get_text_config(), window_length(model)
    heads = getattr(config, "num_attention_heads", None) or 1
    shared_heads = getattr(config, "num_key_value_heads", None)
    width = getattr(config, "hidden_size", 4096) * (shared_heads / heads if isinstance(shared_heads, int) else 1)
    tensors = list(tensors_of(stage.model))
    row_bytes = 2 * len(stage.blocks or [None]) * width * length * tensors[0].element_size() + 12 * config.vocab_size
    room = max((stage.memory - sum(tensor.nbytes for tensor in tensors)) / 2, _MIN_CACHE_BYTES)
    return max(1, min(_MAX_ROWS, int(room / row_bytes)))


def _needs_start(model: Any, start: Tensor, ends: list[int], length: int) -> bool:
    """Some models write nonsense unless a text begins with their start token."""
    length, rows = min(length, _TRIAL_LENGTH), start.expand(_TRIAL_ROWS, 1)
    text = _continued(model, rows, length, ends, torch.zeros_like(rows[:, 0], dtype=torch.bool), lambda: None)
    tail = length // 2

    def loss(ids: Tensor) -> float:
        logits = model(input_ids=ids).logits[:, -tail - 1 : -1].float()
        return float(nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, -tail:].flatten()))

    return length > 4 and loss(text[:, 1:]) > loss(text) + 1


def _continued(
    model: Any, prompts: Tensor, length: int, ends: list[int], may_end: Tensor, tick: Callable[[], None]
) -> Tensor:
    """Samples from the model's own distribution, whatever its generation_config says, and goes on past an end."""
    from transformers import GenerationConfig, LogitsProcessorList

    end_ids = prompts.new_tensor(ends)
    barrier = torch.where(may_end, 0.0, -1e4)[:, None]
    is_sound = torch.ones((), dtype=torch.bool, device=prompts.device)

    def sampled(ids: Tensor, scores: Tensor) -> Tensor:
        """Gumbel's noise makes the largest score a sample, and lets a NaN pass without stopping the GPU."""
        tick()
        is_sound.logical_and_(scores.amax().isfinite())
        scores[:, end_ids] += barrier
        return scores.sub_(torch.empty_like(scores).exponential_().clamp_(min=1e-30).log_())

    plain = GenerationConfig(max_length=length, do_sample=False, use_cache=True)
    with setting(model, "generation_config", plain):
        text: Tensor = model.generate(
            input_ids=prompts, attention_mask=torch.ones_like(prompts), logits_processor=LogitsProcessorList([sampled])
        )
    if not is_sound:
        raise InputError("The model gives Inf or NaN as it writes its calibration. Try bfloat16 or float32.")
    return text
