"""BERT's layers (§3), on flat [tokens, width] tensors. Attribute names are those of the checkpoint format."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.activations import ACT2FN
from transformers.modeling_layers import GradientCheckpointingLayer

from .bert_repro_configuration import BertConfig
from .bert_repro_dropout import Dropout
from .bert_repro_kernels import in_cpu_bf16, is_plain, project, project_together, runs_on_plain_cpu
from .bert_repro_layout import EXCLUDED, Layout, bias_at


class BertEmbeddings(nn.Module):
    """Token, segment and position embeddings, summed (Figure 2)."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.word_embeddings = nn.Embedding(config.vocab_size, config.hidden_size, padding_idx=config.pad_token_id)
        self.position_embeddings = nn.Embedding(config.max_position_embeddings, config.hidden_size)
        self.token_type_embeddings = nn.Embedding(config.type_vocab_size, config.hidden_size)
        self.LayerNorm = nn.LayerNorm(config.hidden_size, eps=config.layer_norm_eps)
        self.dropout = Dropout(config.hidden_dropout_prob)

    def forward(
        self,
        input_ids: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
    ) -> Tensor:
        """Embed the [batch, length] grid. Tools that explain predictions hook this module and expect that shape."""
        words = self.word_embeddings(input_ids) if inputs_embeds is None else inputs_embeds  # [batch, length, width]
        if position_ids is None:
            position_ids = torch.arange(words.shape[1], device=words.device)[None]
        if token_type_ids is None:
            token_type_ids = torch.zeros_like(position_ids)
        summed = words + self.token_type_embeddings(token_type_ids) + self.position_embeddings(position_ids)
        return self.dropout(self.LayerNorm(summed))


class BertSelfAttention(nn.Module):
    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.heads = config.num_attention_heads
        self.query = nn.Linear(config.hidden_size, config.hidden_size)
        self.key = nn.Linear(config.hidden_size, config.hidden_size)
        self.value = nn.Linear(config.hidden_size, config.hidden_size)
        self.dropout = Dropout(config.attention_probs_dropout_prob)

    def forward(
        self, readers: Tensor, reading: Layout, tokens: Tensor, layout: Layout, bias: Tensor | None, want_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        """Let `readers` (laid out by `reading`) attend to `tokens` (laid out by `layout`)."""
        if readers is not tokens and reading.length == 1 and is_plain(self.key) and is_plain(self.value):
            return self._attend_folded(readers, layout.unpack(tokens), bias), None
        if readers is tokens:
            query, key, value = project_together((self.query, self.key, self.value), tokens)
        else:
            query, (key, value) = project(self.query, readers), project_together((self.key, self.value), tokens)
        query = self._by_head(query, reading)  # [batch, heads, queries, head width]
        key, value = self._by_head(key, layout), self._by_head(value, layout)  # [batch, heads, keys, head width]
        rate = self.dropout.p if self.dropout.training else 0.0
        weights = None
        # torch's fused CPU attention has no dropout, what it falls back to is slower than this, and so is its bf16.
        if want_weights or (rate > 0 and runs_on_plain_cpu(tokens)) or in_cpu_bf16(tokens):
            logits = (query * query.shape[-1] ** -0.5) @ key.contiguous().mT  # [batch, heads, queries, keys]
            weights = self.dropout((logits if bias is None else logits.add_(bias)).softmax(-1)).to(value.dtype)
            context = weights @ value
        else:
            context = functional.scaled_dot_product_attention(query, key, value, bias, dropout_p=rate)
        return reading.pack(context.transpose(1, 2).flatten(2)), weights if want_weights else None

    def _attend_folded(self, readers: Tensor, grid: Tensor, bias: Tensor | None) -> Tensor:
        """Let one reader a row [batch, width] attend to `grid` [batch, length, width], with no matrix for each token.

        The key matrix is applied to the query, and the value matrix to the pooled tokens. The result is the same.
        """
        query = project(self.query, readers).unflatten(1, (self.heads, -1))  # [batch, heads, head width]
        query = query * query.shape[-1] ** -0.5
        key_weight, key_bias, value_weight, value_bias = (
            each.unflatten(0, (self.heads, -1))
            for each in (self.key.weight, self.key.bias, self.value.weight, self.value.bias)
        )
        probes = (query.transpose(0, 1) @ key_weight).transpose(0, 1)  # [batch, heads, width]
        # The key's bias shifts all of a row's logits alike. It stays in, since DDP wants a gradient for every weight.
        logits = (probes @ grid.mT + (query * key_bias).sum(-1, keepdim=True))[:, :, None]  # [batch, heads, 1, length]
        weights = self.dropout((logits if bias is None else logits + bias).softmax(-1))[:, :, 0].to(grid.dtype)
        context = ((weights @ grid).transpose(0, 1) @ value_weight.mT).transpose(0, 1)  # [batch, heads, head width]
        return (context + weights.sum(-1, keepdim=True) * value_bias).flatten(1)  # dropout changes the weights' sum

    def _by_head(self, tokens: Tensor, layout: Layout) -> Tensor:
        return layout.unpack(tokens).unflatten(2, (self.heads, tokens.shape[1] // self.heads)).transpose(1, 2)


class BertOutput(nn.Module):
    """The end of either sub-layer: project, drop out, add the residual, normalise."""

    def __init__(self, config: BertConfig, input_width: int) -> None:
        super().__init__()
        self.dense = nn.Linear(input_width, config.hidden_size)
        self.LayerNorm = nn.LayerNorm(config.hidden_size, eps=config.layer_norm_eps)
        self.dropout = Dropout(config.hidden_dropout_prob)

    def forward(self, update: Tensor, residual: Tensor) -> Tensor:
        return self.LayerNorm(self.dropout(project(self.dense, update)) + residual)


class BertAttention(nn.Module):
    """Holds the attention sub-layer's two halves under their checkpoint names."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.self = BertSelfAttention(config)
        self.output = BertOutput(config, config.hidden_size)


class BertIntermediate(nn.Module):
    """A linear layer and the model's activation."""

    def __init__(self, config: BertConfig, output_width: int) -> None:
        super().__init__()
        self.dense = nn.Linear(config.hidden_size, output_width)
        self.activation = ACT2FN[config.hidden_act] if isinstance(config.hidden_act, str) else config.hidden_act

    def forward(self, tokens: Tensor) -> Tensor:
        return self.activation(project(self.dense, tokens))


class BertLayer(GradientCheckpointingLayer):
    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.attention = BertAttention(config)
        self.intermediate = BertIntermediate(config, config.intermediate_size)
        self.output = BertOutput(config, config.intermediate_size)

    def forward(
        self, tokens: Tensor, layout: Layout, bias: Tensor | None, positions: Tensor | None, want_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        """Update every token or, given `positions` [batch, reads], only those. Keys and values always cover all."""
        readers, reading = tokens, layout
        if positions is not None:
            readers, reading = layout.select(tokens, positions), Layout(positions.shape[0], positions.shape[1])
            bias = bias_at(bias, positions)
        context, weights = self.attention.self(readers, reading, tokens, layout, bias, want_weights)
        readers = self.attention.output(context, readers)
        return self.output(self.intermediate(readers), readers), weights


class BertEncoder(nn.Module):
    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.layer = nn.ModuleList(BertLayer(config) for _ in range(config.num_hidden_layers))

    def forward(
        self,
        tokens: Tensor,
        layout: Layout,
        bias: Tensor | None,
        positions: Tensor | None,
        want_states: bool,
        want_weights: bool,
    ) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """Return the final tokens (those at `positions`, if given), and each layer's states and weights if wanted."""
        if bias is not None and in_cpu_bf16(tokens):
            bias = bias.clamp(min=EXCLUDED).bfloat16()
        states, all_weights = [tokens] if want_states else [], []
        shortened = None if want_states or want_weights or not self.layer else positions
        for depth, layer in enumerate(self.layer, start=1):
            tokens, weights = layer(tokens, layout, bias, shortened if depth == len(self.layer) else None, want_weights)
            if want_states:
                states.append(tokens)
            if want_weights:
                all_weights.append(weights)
        if positions is not None and shortened is None:
            tokens = layout.select(tokens, positions)
        return tokens, states, all_weights


class BertPooler(nn.Module):
    """The sequence's summary, read from `[CLS]`."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.dense = nn.Linear(config.hidden_size, config.hidden_size)

    def forward(self, hidden_states: Tensor) -> Tensor:
        return self.dense(hidden_states[:, 0]).tanh()
