"""Masks over a block's bytes, 64 to a word, so that one operation looks at 64 of them."""

import polars as pl
import pyarrow as pa

_WORTH_PACKING = 2**18
_FEW_WORDS = 2**13


def packed(flags: pl.Series) -> pl.Series:
    """The first flag is the first word's lowest bit."""
    words = -(-len(flags) // 64)
    bits = flags.rechunk().to_arrow().buffers()[1].to_pybytes()
    whole = int.from_bytes(bits[8 * words - 8 :], "little") % 2 ** (len(flags) - 64 * words + 64)
    data = b"".join([memoryview(bits)[: 8 * words - 8], whole.to_bytes(8, "little")])
    return pl.Series(pa.Array.from_buffers(pa.uint64(), words, [None, pa.py_buffer(data)]))


def unpacked(mask: pl.Series) -> pl.Series:
    data = mask.rechunk().to_arrow().buffers()[1]
    return pl.Series(pa.Array.from_buffers(pa.bool_(), 64 * len(mask), [None, data]))


def positions(flags: pl.Series) -> pl.Series:
    """`arg_true`, which takes a step for each flag, but a word at a time if none holds two."""
    if len(flags) < _WORTH_PACKING:
        return flags.arg_true()
    data, wanted = packed(flags).to_arrow().buffers()[1], flags.sum()
    for word in (pa.uint64(), pa.uint32(), pa.uint8()):
        words = pl.Series(pa.Array.from_buffers(word, data.size // word.byte_width, [None, data]))
        if (filled := words != 0).sum() == wanted:
            # Filtering a range is eight times as fast as `arg_true`.
            at = pl.int_range(len(words), dtype=pl.UInt32, eager=True).filter(filled)
            return at * int(word.bit_width) + words.filter(filled).bitwise_trailing_zeros()
    return flags.arg_true()


def count(mask: pl.Series) -> int:
    return int(unpacked(mask).sum())


def after(mask: pl.Series) -> pl.Series:
    """The bytes that follow a marked one."""
    return mask * 2 + _words_later(mask // 2**63)


def odd_so_far(mask: pl.Series) -> pl.Series:
    """The bytes up to which, themselves included, an odd number are marked."""
    for step in (1, 2, 4, 8, 16, 32):
        mask = mask ^ (mask * 2**step)
    odd = mask >= 2**63
    if len(mask) > _FEW_WORDS:  # `cum_sum` takes a step for each word
        so_far = unpacked(odd_so_far(packed(odd))).head(len(mask)).cast(pl.UInt64)
    else:
        so_far = odd.cast(pl.UInt64).cum_sum() % 2
    return mask ^ (_words_later(so_far) * (2**64 - 1))


def _words_later(bits: pl.Series) -> pl.Series:
    return pl.Series([0], dtype=pl.UInt64).extend(bits[:-1])
