# frozen_string_literal: true

require_relative "../runtime/job_fork"
require_relative "../runtime/supervisor"

module VernierRs
  # Tells a process that isn't recorded that its children run jobs. It is then a worker, and must
  # record in order to collect their periods.
  class ForkedJobs
    ROOM = 1024

    # The block is called before the first fork after a child's #tell_parent.
    def initialize(&on_news)
      @on_news = on_news
      @from_children = @to_parent = nil
      policy = Supervisor::Policy.new(exit_stage: nil, before_exit: nil,
                                      before_fork: method(:before_fork),
                                      after_fork: method(:after_fork))
      Supervisor.register(self, policy)
    end

    def tell_parent = JobFork.on_forked_thread? && @to_parent&.post("")

    def cancel = Supervisor.unregister(self)

    private

    def before_fork
      @from_children ||= Native::Mailbox.open(ROOM)
      @on_news.call if @from_children.take(false).any?
    rescue SystemCallError
      nil
    end

    def after_fork
      @to_parent = @from_children
      @from_children = nil
    end
  end
  private_constant :ForkedJobs
end
