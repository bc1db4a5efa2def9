// Java's arithmetic. Integers wrap, shifts mask their counts, and conversions saturate.
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef char *Ref;
#define INLINE static __device__ __forceinline__
#define OUTLINE static __device__ __noinline__

INLINE i32 float_bits(float x) { return __float_as_int(x); }
INLINE float bits_float(i32 x) { return __int_as_float(x); }
INLINE i64 double_bits(double x) { return __double_as_longlong(x); }
INLINE double bits_double(i64 x) { return __longlong_as_double(x); }
INLINE i32 same_bits(float a, float b) { return float_bits(a) == float_bits(b); }
INLINE i32 same_bits(double a, double b) { return double_bits(a) == double_bits(b); }
INLINE i32 bit_count(i32 x) { return __popc(x); }
INLINE i32 bit_count(i64 x) { return __popcll(x); }
INLINE i32 leading_zeros(i32 x) { return __clz(x); }
INLINE i32 leading_zeros(i64 x) { return __clzll(x); }

INLINE i32 quotient(i32 a, i32 b) { return b == -1 ? 0u - a : a / b; }
INLINE i64 quotient(i64 a, i64 b) { return b == -1 ? 0ull - a : a / b; }
INLINE i32 remainder_of(i32 a, i32 b) { return b == -1 ? 0 : a % b; }
INLINE i64 remainder_of(i64 a, i64 b) { return b == -1 ? 0 : a % b; }
OUTLINE float remainder_of(float a, float b) { return fmodf(a, b); }
OUTLINE double remainder_of(double a, double b) { return fmod(a, b); }

INLINE i32 to_int(float x) { return __float2int_rz(x); }
INLINE i32 to_int(double x) { return x != x ? 0 : __double2int_rz(x); }
INLINE i64 to_long(float x) { return x != x ? 0 : __float2ll_rz(x); }
INLINE i64 to_long(double x) { return x != x ? 0 : __double2ll_rz(x); }

template <class T> INLINE i32 order(T a, T b, i32 unordered) {
    return a < b ? -1 : a > b ? 1 : a == b ? 0 : unordered;
}

INLINE i32 absolute(i32 x) { return x < 0 ? 0u - x : x; }
INLINE i64 absolute(i64 x) { return x < 0 ? 0ull - x : x; }
INLINE float absolute(float x) { return fabsf(x); }
INLINE double absolute(double x) { return fabs(x); }
template <class T> INLINE T choose(i32 test, T yes, T no) { return test ? yes : no; }
template <class T> INLINE T least(T a, T b) { return a < b ? a : b; }
template <class T> INLINE T greatest(T a, T b) { return a > b ? a : b; }
// The card's minimum and maximum order the zeros as Java does, but pass over a NaN.
INLINE float least(float a, float b) { return a != a ? a : b != b ? b : fminf(a, b); }
INLINE float greatest(float a, float b) { return a != a ? a : b != b ? b : fmaxf(a, b); }
INLINE double least(double a, double b) { return a != a ? a : b != b ? b : fmin(a, b); }
INLINE double greatest(double a, double b) { return a != a ? a : b != b ? b : fmax(a, b); }
INLINE float square_root(float x) { return sqrtf(x); }
INLINE double square_root(double x) { return sqrt(x); }
INLINE float fused(float a, float b, float c) { return fmaf(a, b, c); }
INLINE double fused(double a, double b, double c) { return fma(a, b, c); }
INLINE double round_down(double x) { return floor(x); }
INLINE double round_up(double x) { return ceil(x); }
INLINE double round_even(double x) { return rint(x); }
