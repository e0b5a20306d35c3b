"""Operations on arrays, as ordinary kernels that are generated from a few templates."""
