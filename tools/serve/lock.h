/* Mutexes that are released by scope. */
#pragma once

#include <pthread.h>

static inline pthread_mutex_t *lock_mutex(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

static inline void unlock_mutex(pthread_mutex_t *const *mutex)
{
	pthread_mutex_unlock(*mutex);
}

/* Holds `mutex` to the end of the block. */
#define HOLD(mutex)                                                                   \
	__attribute__((cleanup(unlock_mutex), unused)) pthread_mutex_t *const held_ = \
		lock_mutex(mutex)
