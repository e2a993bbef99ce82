/* taxis.rules in C. A request scans only the free taxis. ./a.out [runs=40] [fleet=200] */
#include "common.h"
enum { TICKS = 1440, DT = 10, PATIENCE = 300 };
static const double SIDE = 10, SPEED = 30 / 3600.0, REACH = 2, RIDES_PER_TAXI_HOUR = 4.5;
typedef struct { double x, y; } Point;
typedef struct { Point pos; int free_at; } Taxi;
typedef struct { Point pos, goal; int made; } Request;

static Point random_pos(void) { return (Point){SIDE * uniform(), SIDE * uniform()}; }
static double squared(Point a, Point b) {
    return (a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y);
}

int main(int argc, char **argv) {
    long runs = ARG(1, 40), all_served = 0, lost = 0;
    int fleet = ARG(2, 200), room = 64;
    double t = cpu(), wait = 0, gap = 3600 / (fleet * RIDES_PER_TAXI_HOUR);
    Taxi taxis[fleet], *idle[fleet];
    Request *queue = malloc(room * sizeof *queue);
    for (long run = 1; run <= runs; run++) {
        seed_with(run);
        for (int i = 0; i < fleet; i++) taxis[i] = (Taxi){random_pos(), 0};
        int waiting = 0, served = 0;
        double waited = 0, arrival = exponential(gap);
        for (int now = DT; now <= TICKS * DT; now += DT) {
            for (; arrival <= now; arrival += exponential(gap)) {
                if (waiting == room) queue = realloc(queue, (room *= 2) * sizeof *queue);
                queue[waiting++] = (Request){random_pos(), random_pos(), now};
            }
            int n_idle = 0, kept = 0;
            for (int i = 0; i < fleet; i++) if (taxis[i].free_at <= now) idle[n_idle++] = &taxis[i];
            for (int i = 0; i < waiting; i++) {
                Request r = queue[i];
                int best = -1;
                double least = REACH * REACH;
                for (int k = 0; k < n_idle; k++) {
                    double d = squared(r.pos, idle[k]->pos);
                    if (d <= least) least = d, best = k;
                }
                if (best >= 0) {
                    double pickup = sqrt(least) / SPEED;
                    double trip = pickup + sqrt(squared(r.pos, r.goal)) / SPEED;
                    *idle[best] = (Taxi){r.goal, now + DT * (int)ceil(trip / DT)};
                    idle[best] = idle[--n_idle];
                    served++;
                    waited += now - r.made + pickup;
                } else if (now - r.made >= PATIENCE) lost++;
                else queue[kept++] = r;
            }
            waiting = kept;
        }
        all_served += served;
        wait += waited / served;
    }
    free(queue);
    printf("served %.2f lost %.2f wait %.3f seconds %.4f\n", (double)all_served / runs,
           (double)lost / runs, wait / runs, cpu() - t);
}
