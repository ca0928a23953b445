#include "tools/runsbx/values.h"

#include <ctype.h>
#include <strings.h>

/* Exact, where a double would round "0.1s" and large sizes. */
struct decimal {
	uint64_t whole;
	uint64_t billionths;
};

#define BILLION 1000000000u

/* Reads "12", "1.5" or ".5", and leaves `*text` at the unit. */
static int read_decimal(const char **text, struct decimal *number)
{
	const char *next = *text;

	*number = (struct decimal){ 0 };
	for (; isdigit((unsigned char)*next); next++) {
		if (number->whole >= UINT64_MAX / 10)
			return -ERANGE;
		number->whole = number->whole * 10 + (uint64_t)(*next - '0');
	}
	if (next[0] == '.' && isdigit((unsigned char)next[1])) {
		uint64_t place = BILLION;

		for (next++; isdigit((unsigned char)*next); next++) {
			place /= 10;
			number->billionths += place * (uint64_t)(*next - '0');
		}
	}
	if (next == *text)
		return -EINVAL;
	*text = next;
	return 0;
}

static int scale(struct decimal number, uint64_t unit, uint64_t most, uint64_t *result)
{
	unsigned __int128 total = (unsigned __int128)number.whole * unit +
				  (unsigned __int128)number.billionths * unit / BILLION;

	if (total > most)
		return -ERANGE;
	*result = (uint64_t)total;
	return 0;
}

int parse_duration(const char *text, int64_t *ns)
{
	static const struct {
		const char *suffix;
		uint64_t ns;
	} units[] = {
		{ "", NS_PER_SEC },       { "ms", NS_PER_MS },        { "s", NS_PER_SEC },
		{ "m", 60 * NS_PER_SEC }, { "h", 3600 * NS_PER_SEC },
	};
	struct decimal number;
	int err = read_decimal(&text, &number);

	if (err < 0)
		return err;
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		if (strcasecmp(text, units[i].suffix) == 0)
			return scale(number, units[i].ns, INT64_MAX / 2, (uint64_t *)ns);
	}
	return -EINVAL;
}

int parse_interval(const char *text, int64_t *ns)
{
	int err = parse_duration(text, ns);

	if (err < 0)
		return err;
	if (*ns / NS_PER_MS > INT32_MAX)
		return -ERANGE;
	return *ns < NS_PER_MS ? -EINVAL : 0;
}

int parse_size(const char *text, uint64_t *bytes)
{
	static const char prefixes[] = "kmgt";
	struct decimal number;
	uint64_t unit = 1;
	int err = read_decimal(&text, &number);

	if (err < 0)
		return err;

	const char *prefix = *text ? strchr(prefixes, tolower((unsigned char)*text)) : NULL;
	if (prefix) {
		unit <<= 10 * (prefix - prefixes + 1);
		text += tolower((unsigned char)text[1]) == 'i' ? 2 : 1;
	}
	if (*text && strcasecmp(text, "b") != 0)
		return -EINVAL;
	/* A fraction of a byte is a forgotten unit. */
	if (!prefix && number.billionths)
		return -EINVAL;
	return scale(number, unit, INT64_MAX, bytes);
}

int parse_size_limit(const char *text, uint64_t *bytes)
{
	int err = parse_size(text, bytes);

	return err == 0 && *bytes == 0 ? -EINVAL : err;
}

int parse_bool(const char *text, bool *value)
{
	static const char *const words[] = { "false", "true", "no", "yes", "off", "on", "0", "1" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (strcasecmp(text, words[i]) == 0) {
			*value = i % 2;
			return 0;
		}
	}
	return -EINVAL;
}

static bool same_letter(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

size_t edit_distance(const char *typed, const char *name)
{
	enum {
		LONGEST = 32
	};
	size_t rows = strnlen(typed, LONGEST), columns = strnlen(name, LONGEST);
	size_t cost[LONGEST + 1][LONGEST + 1] = { 0 };

	for (size_t i = 0; i <= rows; i++)
		cost[i][0] = i;
	for (size_t j = 0; j <= columns; j++)
		cost[0][j] = j;
	for (size_t i = 1; i <= rows; i++) {
		for (size_t j = 1; j <= columns; j++) {
			size_t best = cost[i - 1][j - 1] + !same_letter(typed[i - 1], name[j - 1]);

			best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
			if (i > 1 && j > 1 && same_letter(typed[i - 1], name[j - 2]) &&
			    same_letter(typed[i - 2], name[j - 1]))
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[rows][columns];
}
