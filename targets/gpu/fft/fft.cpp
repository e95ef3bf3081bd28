// Stockham's FFT of mixed radix, with a row in shared memory. In each stage a thread reads a few butterflies, and
// writes them back when all have read theirs. A real row of even length is half as many complex numbers, whose
// transform is taken apart at the end.
#include "src/ops/signals/dft.hpp"
#include "targets/gpu/block.hpp"
#include "targets/gpu/generators.hpp"

#include <bit>
#include <cmath>
#include <numbers>

namespace ingot::gpu {
namespace {

using codegen::position;
using kernel::value;

constexpr int usual_radix = 8;
constexpr int usual_threads = 256;
constexpr int most_threads = 1024;
/// One spare number after this many keeps the strided writes of the first stages in different banks.
constexpr int padded_run = 16;

struct complex {
    value real;
    value imaginary;

    static complex of(const value& pair) { return {extract(splat(pair, 2), 0), extract(splat(pair, 2), 1)}; }
    value pair() const { return kernel::concat({real, imaginary}); }

    friend complex operator+(const complex& a, const complex& b) {
        return {a.real + b.real, a.imaginary + b.imaginary};
    }
    friend complex operator-(const complex& a, const complex& b) {
        return {a.real - b.real, a.imaginary - b.imaginary};
    }
    friend complex operator*(const complex& a, const complex& b) {
        return {fma(a.real, b.real, -a.imaginary * b.imaginary), fma(a.real, b.imaginary, a.imaginary * b.real)};
    }
};

/// `x` times e^(sign 2 pi i k / n).
complex rotated(const complex& x, int k, int n, int sign) {
    if (k == 0)
        return x;
    if (4 * k == n)
        return sign > 0 ? complex{-x.imaginary, x.real} : complex{x.imaginary, -x.real};
    const double angle = sign * 2 * std::numbers::pi * k / n;
    kernel::function& f = x.real.owner();
    return x * complex{f.real(float_type, std::cos(angle)), f.real(float_type, std::sin(angle))};
}

/// For an odd length. The terms are differences from the first number, so a constant row cancels exactly.
std::vector<complex> odd_butterfly(const std::vector<complex>& x, int sign) {
    const auto n = static_cast<int>(x.size());
    std::vector<complex> y(x.size(), x[0]);
    for (int j = 1; j < n; ++j)
        y[0] = y[0] + x[j];
    for (int k = 1; 2 * k < n; ++k) {
        const value zero = x[0].real.owner().zero(float_type);
        complex even{zero, zero};
        complex odd{zero, zero};
        for (int j = 1; 2 * j < n; ++j) {
            const double angle = sign * 2 * std::numbers::pi * j * k / n;
            const complex sum = (x[j] - x[0]) + (x[n - j] - x[0]);
            const complex difference = x[j] - x[n - j];
            even = {fma(sum.real, std::cos(angle), even.real), fma(sum.imaginary, std::cos(angle), even.imaginary)};
            odd = {fma(difference.imaginary, -std::sin(angle), odd.real),
                   fma(difference.real, std::sin(angle), odd.imaginary)};
        }
        y[k] = even + odd;
        y[n - k] = even - odd;
    }
    return y;
}

std::vector<complex> butterfly(const std::vector<complex>& x, int sign) {
    const auto n = static_cast<int>(x.size());
    if (n % 2 != 0)
        return odd_butterfly(x, sign);
    std::array<std::vector<complex>, 2> halves;
    for (int j = 0; j < n; ++j)
        halves.at(j % 2).push_back(x[j]);
    const std::vector<complex> even = butterfly(halves[0], sign);
    const std::vector<complex> odd = butterfly(halves[1], sign);
    std::vector<complex> y(x.size());
    for (int k = 0; 2 * k < n; ++k) {
        const complex turned = rotated(odd[k], k, n, sign);
        y[k] = even[k] + turned;
        y[k + (n / 2)] = even[k] - turned;
    }
    return y;
}

struct fft_problem {
    explicit fft_problem(instruction_ref fft)
        : core(fft), length(static_cast<int>(fft->input(0)->dims()[1].constant())),
          is_packed(fft->input(0)->dims()[2] == 1 && length % 2 == 0), size(is_packed ? length / 2 : length),
          threads(std::min((size + usual_radix - 1) / usual_radix, most_threads)),
          rows(std::max(usual_threads / threads, 1)) {
        int rest = size;
        for (const int radix : {usual_radix, 4, 2, 7, 5, 3})
            for (; rest % radix == 0; rest /= radix)
                radices.push_back(radix);
        if (rest != 1)
            radices.clear();
    }

    /// In complex numbers.
    int pitch() const { return size + (size / padded_run) + 1; }

    instruction_ref core;
    int length;
    bool is_packed;
    /// The complex numbers of a row, and the threads that share them.
    int size;
    int threads;
    /// In a block.
    int rows;
    std::vector<int> radices;
};

class fft_kernel : fft_problem {
public:
    fft_kernel(const chip& target, codegen::emitter& e)
        : fft_problem(e.source().domain().cores().front()), count_(core->dims()[0]), blocks_(ceil_div(count_, rows)),
          here_(target, e, rounded_up(std::int64_t{threads} * rows, target.warp_size), blocks_),
          memory_(e.code().shared(float_type, std::int64_t{2} * rows * pitch())),
          own_row_(e.indices().bind(min(here_.thread / threads, rows - 1), rows)),
          row_(here_.clamp(here_.number * rows + own_row_, count_)),
          thread_(e.indices().bind(here_.thread % threads, threads)), is_busy_(less(here_.thread, threads * rows)) {}

    expr run() const {
        int done = 1;
        for (const int radix : radices) {
            stage(radix, done);
            done *= radix;
        }
        const expr kept = core->dims()[1];
        if (kept == 0)
            return blocks_;
        // Neighbouring threads store neighbouring frequencies, however short the rows are.
        here_.indices().loop(ceil_div(kept * rows, here_.threads), [&](const expr& turn) {
            const expr number = turn * here_.threads + here_.thread;
            const expr wanted = here_.number * rows + number / kept;
            here_.when(both(less(number, kept * rows), less(wanted, count_)), [&] {
                const expr k = here_.indices().bind(number % kept, kept);
                const position at{{here_.indices().bind(wanted, count_), k, codegen::index_values::lane(2)}};
                here_.body->define(core, at, frequency(here_.indices().bind(number / kept, rows), k).pair());
                here_.body->store_positions(at);
            });
        });
        return blocks_;
    }

private:
    value offset_of(const expr& row, const expr& i) const {
        return here_.indices().word(2 * (row * pitch() + i + i / padded_run));
    }
    complex read(const expr& row, const expr& i) const { return complex::of(memory_.load(offset_of(row, i), 2, {8})); }
    complex root(const expr& k) const {
        return complex::of(here_.body->compute(core->input(1), {{k, codegen::index_values::lane(2)}}));
    }

    complex given(const expr& i) const {
        const expr lane = codegen::index_values::lane(2);
        if (is_packed || core->input(0)->dims()[2] == 2)
            return complex::of(
                here_.body->compute(core->input(0), {{row_, is_packed ? 2 * i + lane : i, is_packed ? 0 : lane}}));
        return {here_.body->compute(core->input(0), {{row_, i, 0}}), here_.code().zero(float_type)};
    }

    /// The stages before have made transforms of `done` numbers.
    void stage(int radix, int done) const {
        const int butterflies = size / radix;
        std::vector<std::pair<expr, std::vector<complex>>> results;
        for (int first = 0; first < butterflies; first += threads) {
            const expr j = here_.clamp(first + thread_, butterflies);
            std::vector<complex> x;
            std::vector<complex> twiddles(radix);
            for (int r = 0; r < radix; ++r) {
                x.push_back(done == 1 ? given(j + r * butterflies) : read(own_row_, j + r * butterflies));
                if (r == 0 || done == 1)
                    continue;
                // Only the powers of two are looked up.
                const auto high = static_cast<int>(std::bit_floor(static_cast<unsigned>(r)));
                twiddles[r] =
                    r == high ? root(j % done * (r * (length / (done * radix)))) : twiddles[high] * twiddles[r - high];
                x.back() = x.back() * twiddles[r];
            }
            results.emplace_back(j, butterfly(x, core->as<op::fft>().inverse ? 1 : -1));
        }
        if (done > 1)
            here_.barrier();
        for (int first = 0; const auto& [j, y] : results) {
            here_.when(both(is_busy_, less(first + thread_, butterflies)), [&] {
                for (int r = 0; r < radix; ++r)
                    memory_.store(offset_of(own_row_, j / done * (done * radix) + j % done + r * done), y[r].pair(),
                                  {8});
            });
            first += threads;
        }
        here_.barrier();
    }

    complex frequency(const expr& row, const expr& k) const {
        if (!is_packed)
            return read(row, k);
        const complex z = read(row, k % size);
        const complex mirror = read(row, (2 * size - k) % size);
        const complex even{(z.real + mirror.real) * 0.5, (z.imaginary - mirror.imaginary) * 0.5};
        const complex odd{(z.imaginary + mirror.imaginary) * 0.5, (mirror.real - z.real) * 0.5};
        return even + odd * root(k);
    }

    expr count_;
    expr blocks_;
    block here_;
    kernel::buffer memory_;
    expr own_row_;
    expr row_;
    /// Within its row.
    expr thread_;
    expr is_busy_;
};

} // namespace

bool has_fft_kernel(const chip& target, instruction_ref ins) {
    if (!ins->is<op::fft>() || ins->type() != float_type || ins->input(0)->dims()[1].constant() < 2)
        return false;
    const fft_problem problem{ins};
    return !problem.radices.empty() && std::int64_t{8} * problem.rows * problem.pitch() <= target.shared_bytes;
}

expr generate_fft(const chip& target, codegen::emitter& body) { return fft_kernel{target, body}.run(); }

} // namespace ingot::gpu
