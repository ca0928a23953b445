/*
 * race NAME ROUNDS SEED TARGET: runs a race, and prints its rounds, those that were allowed, and
 * the turns from one side to the other.
 * race swap-door: the host's part in the symlink race, until its input ends.
 */
#include "test/stress/race/race.h"
#include "test/stress/seeded.h"

#include <pthread.h>
#include <stdio.h>

/* A race goes on until each way of making the call has seen the sides alternate this often. */
#define MIN_TURNS 10

static uint64_t seed;

bool allowed(long result, int refusal)
{
	if (result == -1 && errno != refusal)
		err(1, "expected success or %s", strerrorname_np(refusal));
	return result != -1;
}

void short_path_set(union short_path *path, const char *text)
{
	uint64_t word = 0;

	memcpy(&word, text, strnlen(text, sizeof(word) - 1));
	path->word = word;
}

/* Bursts meet a call on another core. Waking from the naps preempts one on the same core. */
static void *keep_flipping(void *function)
{
	void (*flip)(bool forbidden) = function;

	for (bool forbidden = false;;) {
		for (uint64_t burst = seeded_next(&seed) % 64; burst > 0; burst--) {
			flip(forbidden = !forbidden);
			for (uint64_t spins = seeded_next(&seed) % 16; spins > 0; spins--)
				__builtin_ia32_pause();
		}
		usleep(1);
	}
	return NULL;
}

void start_flipping(void (*flip)(bool forbidden))
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, keep_flipping, flip) != 0)
		errx(1, "cannot start a thread");
}

static void run(const struct race *race, unsigned long rounds)
{
	unsigned long turns[MAX_WAYS] = { 0 }, round = 0, harmless = 0, all_turns = 0;
	bool last[MAX_WAYS] = { false };

	for (unsigned int proven = 0; round < rounds || proven < race->ways; round++) {
		unsigned int way = round % race->ways;
		bool outcome = race->attempt(way);

		harmless += outcome;
		if (outcome != last[way]) {
			all_turns++;
			proven += ++turns[way] == MIN_TURNS;
		}
		last[way] = outcome;
	}
	printf("%lu %lu %lu\n", round, harmless, all_turns);
}

static const struct race *find_race(const char *name)
{
	static const struct race *const races[] = { &path_race,    &descriptor_race, &symlink_race,
						    &address_race, &owner_race,      &stub_race,
						    &exec_race };

	for (size_t i = 0; i < ARRAY_SIZE(races); i++) {
		if (streq(races[i]->name, name))
			return races[i];
	}
	errx(1, "no such race: %s", name);
}

int main(int argc, char **argv)
{
	if (argc == 2 && streq(argv[1], "swap-door")) {
		start_flipping(swap_door);
		return getchar() != EOF;
	}
	if (argc != 5 || parse_index(argv[2]) < 0 || parse_index(argv[4]) < 0)
		errx(1, "usage: race NAME ROUNDS SEED TARGET");

	const struct race *race = find_race(argv[1]);
	seed = parse_index(argv[3]);
	if (race->prepare)
		race->prepare(parse_index(argv[4]));
	if (race->flip) {
		race->flip(false);
		start_flipping(race->flip);
	}
	run(race, parse_index(argv[2]));
	return 0;
}
