/* 100,000 duels of duel.rules, in plain C. It prints their outcome and their CPU time. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <stdint.h>
#include <time.h>
static double cpu(void) { return (double)clock() / CLOCKS_PER_SEC; }
static uint64_t s = 1;
static inline uint64_t next(void) { s += 0xa0761d6478bd642fULL; __uint128_t m = (__uint128_t)s * (s ^ 0xe7037ed1a0b428dbULL); return (uint64_t)(m >> 64) ^ (uint64_t)m; }
static inline double uniform(void) { return (double)(int64_t)(next() >> 11) * 0x1p-53; }
enum { STRIKE, SMASH, BASH, HEAL };
static const double damage[4] = { 10, 22, 6, 0 };
static const int cooldown[4] = { 0, 3, 4, 5 };
typedef struct { double max_hp, hp, crit; int stunned, wait[4]; } Fighter;
int main(void) {
    double t = cpu(); long wins = 0, ticks = 0; enum { RUNS = 100000 };
    for (int seed = 1; seed <= RUNS; seed++) {
        s = seed * 0x9e3779b97f4a7c15ULL;
        Fighter f[2] = { { 120, 120, 0 }, { 100, 100, 0.25 } };
        int turn = next() & 1;
        for (int tick = 0; tick < 200 && f[0].hp > 0 && f[1].hp > 0; tick++, ticks++, turn ^= 1) {
            Fighter *me = f + turn, *foe = f + !turn;
            for (int a = 0; a < 4; a++) if (me->wait[a] > 0) me->wait[a]--;
            if (me->stunned > 0) { me->stunned--; continue; }
            int move = -1;
            if (me->hp < 0.35 * me->max_hp && !me->wait[HEAL]) move = HEAL;
            else if (!me->wait[BASH]) move = BASH;
            else for (int a = 0; a < 4; a++) if (!me->wait[a] && (move < 0 || damage[a] > damage[move])) move = a;
            if (move < 0) move = STRIKE;
            me->wait[move] = cooldown[move] + 1;
            foe->hp -= damage[move] * (0.8 + 0.4 * uniform()) * (uniform() < me->crit ? 2 : 1);
            if (move == BASH) foe->stunned = 1;
            else if (move == HEAL) me->hp = me->hp + 20 < me->max_hp ? me->hp + 20 : me->max_hp;
        }
        wins += f[1].hp <= 0;
    }
    printf("wins[knight] %.4f ticks %.2f seconds %.4f\n", (double)wins / RUNS, (double)ticks / RUNS, cpu() - t);
}
