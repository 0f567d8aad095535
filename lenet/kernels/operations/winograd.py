"""3x3 convolution by Winograd's minimal filtering, F(2x2, 3x3): 16 products where there were 36.

A patch d of 4x4 inputs gives 2x2 outputs. With V = Bᵀ d B and U = G w Gᵀ, they are z = Aᵀ M A,
where M = U ⊙ V, summed over the input maps. So each of the 16 points is one matrix product, of
output maps by input maps by patches. The backward pass runs the same steps transposed.

    Bᵀ = 1  0 −1  0      G = 1   0   0      Aᵀ = 1  1  1  0
         0  1  1  0          ½   ½   ½           0  1 −1 −1
         0 −1  1  0          ½  −½   ½
         0  1  0 −1          0   0   1

On a flat patch only one point of V is not zero, so outputs that tie for a maximum still tie.
"""

from lenet.kernels.native.lanes import LANES, Vectors, ahead, load, store, zeros
from lenet.kernels.native.memory import Pointer, inline, kernel, offset
from lenet.kernels.native.stage import Stage
from lenet.kernels.native.tiles import (
    HEIGHT,
    TILE,
    WIDTH,
    add_totals,
    broadcast,
    gather,
    grid,
    outer,
    scatter,
    span,
    times,
)
from lenet.kernels.operations.copying import add_shares, clear

POINTS = 16
DX, DU = 1, 2  # the flags in `needs`, for the gradients that are wanted
COLUMNS = 4  # of a tile of dU, since numbers of maps are seldom multiples of WIDTH
SUMS = HEIGHT * COLUMNS
MAPS = 16  # output maps whose kernels one thread transforms
FORWARD_BAND = 2 * WIDTH  # patches that are taken together
# The backward pass takes as many as the cache allows: it sums the lanes of dU after each band.
BAND = 80 // LANES * WIDTH


def panel_size(maps: int, out_maps: int) -> int:
    return POINTS * (_plane.py_func(maps, BAND) + _plane.py_func(out_maps, BAND))


@inline
def _plane(maps: int, band: int) -> int:
    """The vectors from one point to the next: an odd number of lines, to use all cache sets."""
    return (maps * band + 3) // 4 * 4 + 2


@inline
def _corner(stage: Stage, patch: int) -> tuple[int, int]:
    """On an odd side, the last patch overlaps its neighbour."""
    row, column = divmod(patch, (stage.out_columns + 1) // 2)
    return min(2 * row, stage.out_rows - 2), min(2 * column, stage.out_columns - 2)


@inline
def _across(d: Pointer) -> tuple[Vectors, ...]:
    """A row of d B."""
    d0, d1, d2, d3 = load(d, 0, 1), load(d, 1, 1), load(d, 2, 1), load(d, 3, 1)
    return d0 - d2, d1 + d2, d2 - d1, d1 - d3


@inline
def _column(points: Pointer, plane: int) -> tuple[Vectors, ...]:
    a, b = load(points, 0, 1), load(points, 4 * plane, 1)
    return a, b, load(points, 8 * plane, 1), load(points, 12 * plane, 1)


@inline
def _set_column(
    points: Pointer, plane: int, a: Vectors, b: Vectors, c: Vectors, d: Vectors
) -> None:
    store(points, 0, a)
    store(points, 4 * plane, b)
    store(points, 8 * plane, c)
    store(points, 12 * plane, d)


@kernel
def _transform_patches(stage: Stage, x: Pointer, first: int, count: int, v: Pointer) -> None:
    plane, columns = _plane(stage.maps, count), stage.columns
    for p in range(count):
        row, column = _corner(stage, first + p)
        for m in range(stage.maps):
            d = ahead(x, (m * stage.rows + row) * columns + column)
            r0, r1 = _across(d), _across(ahead(d, columns))
            r2, r3 = _across(ahead(d, 2 * columns)), _across(ahead(d, 3 * columns))
            for j in range(4):
                points = ahead(v, j * plane + m * count + p)
                _set_column(
                    points, plane, r0[j] - r2[j], r1[j] + r2[j], r2[j] - r1[j], r1[j] - r3[j]
                )


@kernel
def _multiply(
    u: Pointer, down: int, across: int, rows: int, depth: int, v: Pointer, count: int, m: Pointer
) -> None:
    """m = u v, where v and m have `count` columns, and u's steps are `down` and `across`."""
    for start in range(0, count, WIDTH):
        places = times(span(start, count, WIDTH), LANES)
        for first in range(0, rows, HEIGHT):
            chosen = span(first, rows, HEIGHT)
            starts, total = times(chosen, down), zeros(v, TILE)
            for k in range(depth):
                entries = gather(ahead(v, k * count), places)
                total += outer(broadcast(offset(u, k * across), starts), entries)
            scatter(m, grid(times(chosen, count * LANES), places), total)


@kernel
def convolve(stage: Stage, x: Pointer, u: Pointer, b: Pointer, z: Pointer, v: Pointer) -> None:
    maps, outputs, columns = stage.maps, stage.out_maps, stage.out_columns
    patches = (stage.out_rows + 1) // 2 * ((columns + 1) // 2)
    for first in range(0, patches, FORWARD_BAND):
        count = min(FORWARD_BAND, patches - first)
        plane, out_plane = _plane(maps, count), _plane(outputs, count)
        m = ahead(v, POINTS * plane)
        _transform_patches(stage, x, first, count, v)
        for k in range(POINTS):
            u_k, v_k = offset(u, k * outputs * maps), ahead(v, k * plane)
            _multiply(u_k, maps, 1, outputs, maps, v_k, count, ahead(m, k * out_plane))
        for p in range(count):
            row, column = _corner(stage, first + p)
            for o in range(outputs):
                points, bias = ahead(m, o * count + p), b[o] if stage.has_b else 0.0
                c0, c1 = _column(points, out_plane), _column(ahead(points, out_plane), out_plane)
                c2 = _column(ahead(points, 2 * out_plane), out_plane)
                c3 = _column(ahead(points, 3 * out_plane), out_plane)
                out = ahead(z, (o * stage.out_rows + row) * columns + column)
                t0, t1, t2, t3 = _upper(c0), _upper(c1), _upper(c2), _upper(c3)
                store(out, 0, t0 + t1 + t2 + bias)
                store(out, 1, t1 - t2 - t3 + bias)
                t0, t1, t2, t3 = _lower(c0), _lower(c1), _lower(c2), _lower(c3)
                store(out, columns, t0 + t1 + t2 + bias)
                store(out, columns + 1, t1 - t2 - t3 + bias)


@inline
def _upper(c: tuple[Vectors, ...]) -> Vectors:
    return c[0] + c[1] + c[2]


@inline
def _lower(c: tuple[Vectors, ...]) -> Vectors:
    return c[1] - c[2] - c[3]


@kernel
def gradients(
    stage: Stage,
    δ: Pointer,
    x: Pointer,
    u: Pointer,
    dx: Pointer,
    du: Pointer,
    v: Pointer,
    needs: int,
) -> None:
    """dM = A δ Aᵀ, then dU = dM Vᵀ, dV = Uᵀ dM and dd = B dV Bᵀ."""
    maps, outputs = stage.maps, stage.out_maps
    patches = (stage.out_rows + 1) // 2 * ((stage.out_columns + 1) // 2)
    for j in range(POINTS * outputs * maps):
        du[j] = 0
    if needs & DX:
        clear(dx, stage.size)
    for first in range(0, patches, BAND):
        count = min(BAND, patches - first)
        plane, out_plane = _plane(maps, count), _plane(outputs, count)
        dm = ahead(v, POINTS * plane)
        _transform_δ(stage, δ, first, count, dm)
        if needs & DU:
            _transform_patches(stage, x, first, count, v)
        for k in range(POINTS):
            v_k, dm_k, at = ahead(v, k * plane), ahead(dm, k * out_plane), k * outputs * maps
            if needs & DU:
                _add_products(dm_k, outputs, v_k, maps, count, offset(du, at))
            if needs & DX:
                _multiply(offset(u, at), 1, maps, maps, outputs, dm_k, count, v_k)
        if needs & DX:
            _add_patches(stage, v, first, count, dx)


@kernel
def _transform_δ(stage: Stage, δ: Pointer, first: int, count: int, dm: Pointer) -> None:
    plane, columns, zero = _plane(stage.out_maps, count), stage.out_columns, zeros(δ, 1)
    for p in range(count):
        row, column = _corner(stage, first + p)
        for o in range(stage.out_maps):
            at = ahead(δ, (o * stage.out_rows + row) * columns + column)
            # Where two patches overlap, the δ counts only for the first.
            a = zero if (row | column) & 1 else load(at, 0, 1)
            b = zero if row & 1 else load(at, 1, 1)
            c = zero if column & 1 else load(at, columns, 1)
            d = load(at, columns + 1, 1)
            upper, lower = (a, a + b, a - b, zero - b), (c, c + d, c - d, zero - d)
            for j in range(4):
                points, s, t = ahead(dm, j * plane + o * count + p), upper[j], lower[j]
                _set_column(points, plane, s, s + t, s - t, zero - t)


@kernel
def _add_products(
    dm: Pointer, rows: int, v: Pointer, columns: int, count: int, du: Pointer
) -> None:
    for start in range(0, columns, COLUMNS):
        places = span(start, columns, COLUMNS)
        entries = times(places, count * LANES)
        for first in range(0, rows, HEIGHT):
            chosen = span(first, rows, HEIGHT)
            starts, total = times(chosen, count * LANES), zeros(v, SUMS)
            for p in range(count):
                total += outer(gather(ahead(dm, p), starts), gather(ahead(v, p), entries))
            add_totals(du, grid(times(chosen, columns), places), total)


@inline
def _spread(c: tuple[Vectors, ...]) -> tuple[Vectors, ...]:
    """B c."""
    return c[0], c[1] - c[2] + c[3], c[1] + c[2] - c[0], 0.0 - c[3]


@kernel
def _add_patches(stage: Stage, dv: Pointer, first: int, count: int, dx: Pointer) -> None:
    plane, columns = _plane(stage.maps, count), stage.columns
    for p in range(count):
        row, column = _corner(stage, first + p)
        for m in range(stage.maps):
            points = ahead(dv, m * count + p)
            c0, c1 = _spread(_column(points, plane)), _spread(_column(ahead(points, plane), plane))
            c2 = _spread(_column(ahead(points, 2 * plane), plane))
            c3 = _spread(_column(ahead(points, 3 * plane), plane))
            for i in range(4):
                d = ahead(dx, (m * stage.rows + row + i) * columns + column)
                entries = _spread((c0[i], c1[i], c2[i], c3[i]))
                for j in range(4):
                    store(d, j, load(d, j, 1) + entries[j])


@kernel
def transform_kernels(stage: Stage, w: Pointer, first: int, u: Pointer) -> None:
    """U = G w Gᵀ, for MAPS output maps."""
    pairs = stage.out_maps * stage.maps
    for pair in range(first * stage.maps, min((first + MAPS) * stage.maps, pairs)):
        k = offset(w, 9 * pair)
        r0 = _widened(k[0], k[1], k[2])
        r1 = _widened(k[3], k[4], k[5])
        r2 = _widened(k[6], k[7], k[8])
        for j in range(4):
            column = _widened(r0[j], r1[j], r2[j])
            for i in range(4):
                u[(4 * i + j) * pairs + pair] = column[i]


@inline
def _widened(a: float, b: float, c: float) -> tuple[float, ...]:
    """G (a, b, c)."""
    return 1.0 * a, 0.5 * (a + b + c), 0.5 * (a - b + c), 1.0 * c


@kernel
def kernel_gradient(
    stage: Stage, du: Pointer, step: int, samples: int, first: int, dw: Pointer, sums: Pointer
) -> None:
    """dw = Gᵀ dU G, for MAPS output maps, from the blocks' shares of dU."""
    pairs, start = stage.out_maps * stage.maps, first * stage.maps
    n = min(MAPS * stage.maps, pairs - start)
    for k in range(POINTS):
        add_shares(offset(du, k * pairs + start), step, samples, n, offset(sums, k * n))
    for pair in range(n):
        s = offset(sums, pair)
        r0 = _narrowed(s[0], s[n], s[2 * n], s[3 * n])
        r1 = _narrowed(s[4 * n], s[5 * n], s[6 * n], s[7 * n])
        r2 = _narrowed(s[8 * n], s[9 * n], s[10 * n], s[11 * n])
        r3 = _narrowed(s[12 * n], s[13 * n], s[14 * n], s[15 * n])
        for j in range(3):
            column = _narrowed(r0[j], r1[j], r2[j], r3[j])
            for i in range(3):
                dw[9 * (start + pair) + 3 * i + j] = column[i]


@inline
def _narrowed(a: float, b: float, c: float, d: float) -> tuple[float, ...]:
    """Gᵀ (a, b, c, d)."""
    return a + 0.5 * (b + c), 0.5 * (b - c), 0.5 * (b + c) + d
