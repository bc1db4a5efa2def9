/* What CUDA has removed, and what GPUVerify's own headers supplied. Warpcheck adds this file only
 * when a source does not compile without it. All that a source might define itself is a template,
 * which gives way to the source's own overloads. */
#include <assert.h>
#include <float.h>
#include <math_constants.h>
#include <stdint.h>
#include <stdio.h>

#define __WARPCHECK_INLINE static __inline__ __device__

typedef unsigned char uchar;

template <class T, int D = 1, cudaTextureReadMode M = cudaReadModeElementType>
struct __attribute__((device_builtin_texture_type)) texture { unsigned long long handle; };
template <class T, int D = 1>
struct __attribute__((device_builtin_surface_type)) surface { unsigned long long handle; };

namespace __warpcheck {
template <class T> struct lanes { enum { count = 1 }; typedef T scalar; typedef float real; };
#define __WARPCHECK_VECTOR(name, type, n) \
    template <> struct lanes<name##n> { \
        enum { count = n }; typedef type scalar; typedef float##n real; typedef name##n vector; };
#define __WARPCHECK_VECTORS(name, type) \
    __WARPCHECK_VECTOR(name, type, 2) __WARPCHECK_VECTOR(name, type, 3) __WARPCHECK_VECTOR(name, type, 4)
__WARPCHECK_VECTORS(char, signed char) __WARPCHECK_VECTORS(uchar, unsigned char)
__WARPCHECK_VECTORS(short, short) __WARPCHECK_VECTORS(ushort, unsigned short)
__WARPCHECK_VECTORS(int, int) __WARPCHECK_VECTORS(uint, unsigned)
__WARPCHECK_VECTORS(float, float) __WARPCHECK_VECTORS(double, double)

template <class T, cudaTextureReadMode M> struct texel { typedef T type; };
template <class T> struct texel<T, cudaReadModeNormalizedFloat> { typedef typename lanes<T>::real type; };
/* The bits of a reference, which only the lifter can get at. */
template <class R> __device__ unsigned long long handle(R reference);

/* Lane I of a vector, or a scalar itself. */
template <int I, class T> __WARPCHECK_INLINE typename lanes<T>::scalar lane(const T &v) {
    return ((const typename lanes<T>::scalar *)&v)[I < lanes<T>::count ? I : 0];
}
}

#define __WARPCHECK_TEXTURE(name) \
    template <class T, int D, cudaTextureReadMode M, class... A> \
    __WARPCHECK_INLINE typename __warpcheck::texel<T, M>::type name(texture<T, D, M> t, A... at) { \
        return name<typename __warpcheck::texel<T, M>::type>(__warpcheck::handle(t), at...); }
__WARPCHECK_TEXTURE(tex1Dfetch) __WARPCHECK_TEXTURE(tex1D) __WARPCHECK_TEXTURE(tex2D)
__WARPCHECK_TEXTURE(tex3D) __WARPCHECK_TEXTURE(tex1DLayered) __WARPCHECK_TEXTURE(tex2DLayered)
__WARPCHECK_TEXTURE(texCubemap) __WARPCHECK_TEXTURE(tex2DLod) __WARPCHECK_TEXTURE(tex2DGrad)

#define __WARPCHECK_SURFACE(name) \
    template <class V, class T, int D, class... A> \
    __WARPCHECK_INLINE void name##write(V value, surface<T, D> s, A... at) { \
        name##write(value, __warpcheck::handle(s), at...); } \
    template <class V, class T, int D, class... A> \
    __WARPCHECK_INLINE void name##read(V *value, surface<T, D> s, A... at) { \
        name##read(value, __warpcheck::handle(s), at...); }
__WARPCHECK_SURFACE(surf1D) __WARPCHECK_SURFACE(surf2D) __WARPCHECK_SURFACE(surf3D)
__WARPCHECK_SURFACE(surf1DLayered) __WARPCHECK_SURFACE(surf2DLayered)

#define __shfl(...) __shfl_sync(~0u, __VA_ARGS__)
#define __shfl_up(...) __shfl_up_sync(~0u, __VA_ARGS__)
#define __shfl_down(...) __shfl_down_sync(~0u, __VA_ARGS__)
#define __shfl_xor(...) __shfl_xor_sync(~0u, __VA_ARGS__)
#define __ballot(p) __ballot_sync(__activemask(), p)
#ifndef __WARPCHECK_GPUVERIFY__
#define __any(p) __any_sync(__activemask(), p)
#undef __all
#define __all(p) __all_sync(__activemask(), p)
#endif

/* The body of a function that returns the vector V, with `e` for each lane I. */
#define __WARPCHECK_LANE(i, e) \
    if (i < __warpcheck::lanes<V>::count) { enum { I = i }; ((typename __warpcheck::lanes<V>::scalar *)&r)[i] = e; }
#define __WARPCHECK_MAP(e) \
    { V r; __WARPCHECK_LANE(0, e) __WARPCHECK_LANE(1, e) __WARPCHECK_LANE(2, e) __WARPCHECK_LANE(3, e) return r; }
#define __WARPCHECK_AT(v) __warpcheck::lane<I>(v)
#define __WARPCHECK_OVER(...) \
    template <class V, ##__VA_ARGS__> __WARPCHECK_INLINE typename __warpcheck::lanes<V>::vector
#define __WARPCHECK_SCALAR typename __warpcheck::lanes<V>::scalar

#define __WARPCHECK_OPERATOR(op) \
    __WARPCHECK_OVER() operator op(V a, V b) __WARPCHECK_MAP(__WARPCHECK_AT(a) op __WARPCHECK_AT(b)) \
    __WARPCHECK_OVER() operator op(V a, __WARPCHECK_SCALAR b) __WARPCHECK_MAP(__WARPCHECK_AT(a) op b) \
    __WARPCHECK_OVER() operator op(__WARPCHECK_SCALAR a, V b) __WARPCHECK_MAP(a op __WARPCHECK_AT(b)) \
    __WARPCHECK_OVER(class B) operator op##=(V &a, B b) { return a = a op b; }
__WARPCHECK_OPERATOR(+) __WARPCHECK_OPERATOR(-) __WARPCHECK_OPERATOR(*) __WARPCHECK_OPERATOR(/)
__WARPCHECK_OVER() operator-(V a) __WARPCHECK_MAP(-__WARPCHECK_AT(a))
__WARPCHECK_OVER() fminf(V a, V b) __WARPCHECK_MAP(fminf(__WARPCHECK_AT(a), __WARPCHECK_AT(b)))
__WARPCHECK_OVER() fmaxf(V a, V b) __WARPCHECK_MAP(fmaxf(__WARPCHECK_AT(a), __WARPCHECK_AT(b)))
__WARPCHECK_OVER() fabs(V a) __WARPCHECK_MAP(fabsf(__WARPCHECK_AT(a)))
__WARPCHECK_OVER() floorf(V a) __WARPCHECK_MAP(floorf(__WARPCHECK_AT(a)))

template <class V, class = typename __warpcheck::lanes<V>::vector>
__WARPCHECK_INLINE __WARPCHECK_SCALAR dot(V a, V b) {
    V p = a * b;
    const int n = __warpcheck::lanes<V>::count;
    return p.x + p.y + (n > 2 ? __warpcheck::lane<2>(p) : 0) + (n > 3 ? __warpcheck::lane<3>(p) : 0);
}
template <class V, class = typename __warpcheck::lanes<V>::vector>
__WARPCHECK_INLINE float length(V a) { return sqrtf(dot(a, a)); }
__WARPCHECK_OVER() normalize(V a) { return a * rsqrtf(dot(a, a)); }
__WARPCHECK_OVER() cross(V a, V b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
template <class V> __WARPCHECK_INLINE V lerp(V a, V b, float t) { return a + t * (b - a); }
template <class V, class B, class C> __WARPCHECK_INLINE V clamp(V a, B low, C high)
    __WARPCHECK_MAP(min(max(__WARPCHECK_AT(a), (__WARPCHECK_SCALAR)__WARPCHECK_AT(low)), (__WARPCHECK_SCALAR)__WARPCHECK_AT(high)))
template <class V> __WARPCHECK_INLINE float saturate(V a) { return __saturatef(a); }

/* A vector from one scalar or from another vector, and a float4 from a float3 and a scalar. */
#define __WARPCHECK_MAKE(type) \
    template <class A, class V = type> __WARPCHECK_INLINE V make_##type(A a) \
        __WARPCHECK_MAP((__warpcheck::lanes<A>::count == 1 || I < (int)__warpcheck::lanes<A>::count ? __WARPCHECK_AT(a) : 0))
__WARPCHECK_MAKE(float2) __WARPCHECK_MAKE(float3) __WARPCHECK_MAKE(float4)
__WARPCHECK_MAKE(int2) __WARPCHECK_MAKE(int3) __WARPCHECK_MAKE(int4) __WARPCHECK_MAKE(uint3)
template <class V> __WARPCHECK_INLINE float4 make_float4(V a, float w) { return {a.x, a.y, a.z, w}; }
