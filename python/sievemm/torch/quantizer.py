"""Joins transformers as a quantisation method. Importing this lets its own from_pretrained read a packed checkpoint."""

import json
from typing import Any

from torch import Tensor
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from .. import _core
from .checkpoints.loading import Loading
from .checkpoints.origin import ORIGIN
from .checkpoints.saving import Saving
from .choice import Choice
from .convert import METHOD
from .report import Report


@register_quantization_config(METHOD)
class SievemmConfig(QuantizationConfigMixin):  # type: ignore[misc]
    """The `quantization_config` of a packed checkpoint. Given to from_pretrained, it packs a pruned one as it loads."""

    def __init__(self, choice: Choice | None = None, **entries: Any) -> None:
        self.__dict__.update(json.loads(_core.packed_config("{}"))["quantization_config"] | entries)
        self.choice = choice or Choice()

    def to_dict(self) -> dict[str, Any]:
        """The choice suits this machine, so it is not saved."""
        return {key: value for key, value in vars(self).items() if key != "choice"}

    def __iter__(self) -> Any:
        return iter(self.to_dict().items())


@register_quantizer(METHOD)
class SievemmQuantizer(HfQuantizer):  # type: ignore[misc]
    """A loaded model has it as `hf_quantizer`, and its `report` says what was packed."""

    is_compileable = True
    is_trainable = True
    report: Report | None = None
    loading: Loading | None = None
    saving: Saving | None = None

    def __init__(self, quantization_config: SievemmConfig, **options: Any) -> None:
        super().__init__(quantization_config, pre_quantized=False)  # transformers sees only dense weights

    def is_serializable(self) -> bool:
        return True

    def _process_model_before_weight_loading(self, model: Any, checkpoint_files: list[str], **options: Any) -> None:
        self.loading = Loading(model, checkpoint_files, self.quantization_config.choice)

    def update_weight_conversions(self, weight_conversions: list[Any], *model: Any) -> list[Any]:
        if self.loading is not None:
            self.loading.match(weight_conversions)
        return weight_conversions

    def param_element_size(self, model: Any, param_name: str, param: Tensor) -> float:
        return param.element_size() if self.loading is None else self.loading.element_size(param_name, param)

    def _process_model_after_weight_loading(self, model: Any, **options: Any) -> Any:
        loading, self.loading = self.loading, None
        assert loading is not None
        self.report, vars(model)[ORIGIN] = loading.finish(), loading.origin
        model.is_quantized = False  # it would forbid half() and float(), which work
        return model

    def get_state_dict_and_metadata(self, model: Any) -> tuple[dict[str, Tensor] | None, dict[str, str]]:
        return (None, {}) if self.saving is None else (self.saving.tensors, self.saving.metadata)
